# make fuzz [FUZZERS=strace_log] [FUZZ_SECONDS=600]. It needs clang. What each fuzzer has learnt, and
# any input that failed, stay in build/fuzz.
FUZZERS = proc saved_run selection strace_log values
FUZZ_SECONDS = 30

.PHONY: fuzz run-fuzzers
fuzz: build/source.stamp
	@$(MKDIR_P) build/fuzz && cd build/fuzz && { test -e Makefile || \
	    ../source/configure --quiet CC=clang CFLAGS='-O1 -g -fsanitize=fuzzer-no-link $(SANITIZE)'; }
	@$(MAKE) --silent -C build/fuzz all
	@$(MAKE) --silent -C build/fuzz run-fuzzers

fuzz-%: $(srcdir)/tests/fuzz/%.c $(srcdir)/tests/fuzz/fuzz.h liblattrace.a
	$(AM_V_CCLD)$(COMPILE) -fsanitize=fuzzer -o $@ $< $(PRODUCT_LIBS)

run-fuzzers: $(FUZZERS:%=fuzz-%)
	@for name in $(FUZZERS); do \
	    echo "  FUZZ     $$name" && $(MKDIR_P) corpus/$$name && \
	    ./fuzz-$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
	        -artifact_prefix=$$name- corpus/$$name $(srcdir)/tests/fuzz/seeds/$$name || exit; \
	done

EXTRA_DIST += tests/fuzz/fuzz.h tests/fuzz/seeds \
	tests/fuzz/proc.c tests/fuzz/saved_run.c tests/fuzz/selection.c tests/fuzz/strace_log.c \
	tests/fuzz/values.c
