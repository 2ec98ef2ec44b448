# make bench BENCHMARKS=bench/NAME.sh runs one.
.PHONY: bench
bench: all $(check_DATA)
	@failed=; for script in $(BENCHMARKS); do \
	    BUILD_DIR='$(abs_builddir)' $(srcdir)/$$script || failed="$$failed $$script"; \
	done; test -z "$$failed" || { echo "failed or missed a goal:$$failed" >&2; exit 1; }

EXTRA_DIST += $(BENCHMARKS) bench/lib.sh
