# make bench BENCHMARKS=bench/NAME.sh runs one.
.PHONY: bench
bench: all $(check_DATA)
	@for script in $(BENCHMARKS); do BUILD_DIR='$(abs_builddir)' $(srcdir)/$$script || exit; done

EXTRA_DIST += $(BENCHMARKS) bench/lib.sh
