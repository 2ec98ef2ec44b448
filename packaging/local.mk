# One binary to copy to another host. It is linked from the objects of the ordinary build.
STATIC_MODULES = libseccomp jansson libunwind-ptrace libunwind-generic
STATIC_ARCHIVES =
if HAVE_LIBDW
STATIC_MODULES += libdw
endif
if HAVE_NCURSES
STATIC_MODULES += ncursesw
endif
if HAVE_ZYDIS
STATIC_ARCHIVES += build/libZydis.a
endif

.PHONY: static check-static check-install check-sanitized
static: all
	@$(MAKE) --no-print-directory lattrace-static

lattrace-static: lattrace$(EXEEXT) $(STATIC_ARCHIVES)
	$(AM_V_CCLD)$(LINK) -static -s $(lattrace_OBJECTS) liblattrace.a gnulib/libgnu.a \
	    $(STATIC_ARCHIVES) $$($(PKG_CONFIG) --static --libs $(STATIC_MODULES)) -lm $(LIBIBERTY_LIBS)

build/libZydis.a:
	$(AM_V_GEN)$(MKDIR_P) build && CC='$(CC)' $(srcdir)/packaging/make-libzydis $@ || { \
	    echo "No source for Zydis. Put a static one at $@, or configure --without-zydis." >&2; \
	    exit 1; }

check-static: static
	LATTRACE='$(abs_builddir)/lattrace-static' $(srcdir)/packaging/installed.test | \
	    $(AWK) '{ print } /^not ok/ { failed = 1 } END { exit failed || NR < 2 }'

ROUTES = tarball deb clone
check-install: dist
	$(srcdir)/packaging/check-install $(distdir).tar.gz $(ROUTES)

# configure refuses a second build from a source tree that is configured, so those use this copy.
build/source.stamp: $(DISTFILES)
	$(AM_V_GEN)$(MKDIR_P) build && $(MAKE) --silent distdir distdir=build/source && touch $@

SANITIZE = -fsanitize=address,undefined -fno-sanitize-recover=all
check-sanitized: build/source.stamp
	@$(MKDIR_P) build/sanitized && cd build/sanitized && { test -e Makefile || \
	    ../source/configure --quiet CFLAGS='-O1 -g -fno-omit-frame-pointer $(SANITIZE)' \
	        LDFLAGS='-static-libasan -static-libubsan'; }
	@$(srcdir)/packaging/watch-sanitizers $(MAKE) --silent -C build/sanitized check

clean-local:
	rm -rf build

CLEANFILES += lattrace-static
EXTRA_DIST += setup packaging/check-install packaging/installed.test packaging/make-libzydis \
	packaging/watch-sanitizers \
	debian/changelog debian/control debian/copyright debian/rules debian/source/format
dist_doc_DATA += docs/building.md
