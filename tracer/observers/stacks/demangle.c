#include "tracer/observers/stacks/demangle.h"

#include "base/memory.h"

#ifdef HAVE_LIBIBERTY
/* Else libiberty declares it in a way that clashes with the C library's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#endif

char *demangle(const char *symbol)
{
#ifdef HAVE_LIBIBERTY
    char *name = cplus_demangle(symbol, DMGL_AUTO);
    if (name)
        return name;
#endif
    return copy_text(symbol);
}
