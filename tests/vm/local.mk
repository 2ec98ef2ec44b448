# make check-vm GUESTS=3.10 VM_TESTS='counts attach' runs a part.
GUESTS = debian bare 3.10 aarch64
VM_TESTS = counts attach launch filter harm torture
YAMA_TESTS = refusals doctor
VM_PLAN = for test in $(VM_TESTS); do echo "0 /source/tests/cli/$$test.test"; done

.PHONY: check-vm check-vm-debian check-vm-bare check-vm-3.10 check-vm-aarch64 build-aarch64
check-vm:
	@$(MAKE) --keep-going $(GUESTS:%=check-vm-%)

# Scope 3 cannot be lowered, so it comes last.
check-vm-debian: all $(check_DATA) build/source.stamp
	@{ $(VM_PLAN); for scope in 1 2 3; do \
	    for test in $(YAMA_TESTS); do echo "$$scope /source/tests/cli/$$test.test"; done; \
	done; } | $(srcdir)/tests/vm/run debian build/source .

check-vm-bare check-vm-3.10: check-vm-%: all $(check_DATA) build/source.stamp
	@$(VM_PLAN) | $(srcdir)/tests/vm/run $* build/source .

check-vm-aarch64: build-aarch64
	@{ $(VM_PLAN); $(MAKE) --silent --no-print-directory -C build/aarch64 plan-unit-tests; } | \
	    $(srcdir)/tests/vm/run aarch64 build/source build/aarch64

.PHONY: plan-unit-tests
plan-unit-tests:
	@printf '0 %s\n' $(UNIT_TESTS)

# clang, because Debian's cross gcc cannot be installed beside gcc-multilib.
build-aarch64: build/source.stamp
	@set -e; sysroot=$$($(srcdir)/tests/vm/cached make-root sysroot); \
	$(MKDIR_P) build/aarch64; cd build/aarch64; \
	test -e Makefile || ../source/configure --quiet --host=aarch64-linux-gnu AR=ar RANLIB=ranlib \
	    CC="clang --target=aarch64-linux-gnu --sysroot=$$sysroot -fuse-ld=lld -Qunused-arguments" \
	    LDFLAGS=-Wl,--allow-shlib-undefined \
	    PKG_CONFIG="env PKG_CONFIG_SYSROOT_DIR=$$sysroot pkg-config" \
	    PKG_CONFIG_LIBDIR="$$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$$sysroot/usr/share/pkgconfig"
	@$(MAKE) --silent -C build/aarch64 test-programs \
	    WERROR='$(WERROR) -Wno-missing-field-initializers'

.PHONY: test-programs
test-programs: all
	@$(MAKE) $(check_PROGRAMS) $(check_DATA)

EXTRA_DIST += tests/vm/apt.sh tests/vm/cached tests/vm/init tests/vm/make-kernel \
	tests/vm/make-root tests/vm/run
