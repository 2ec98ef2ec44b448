#include "tracer/host/doctor.h"

bool run_doctor(FILE *output)
{
    return fputs("", output) >= 0;
}
