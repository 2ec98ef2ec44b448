AC_INIT([lattrace], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
gl_EARLY
AM_PROG_AS
AM_PROG_AR
AC_PROG_AWK
AC_CANONICAL_HOST
PKG_PROG_PKG_CONFIG
gl_INIT

PKG_CHECK_MODULES([REQUIRED], [libseccomp jansson libunwind-ptrace libunwind-generic])

dnl LATTRACE_OPTIONAL(name, NAME, what it gives, test that sets have_name=yes)
AC_DEFUN([LATTRACE_OPTIONAL], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [build without $3])])
  have_$1=no
  AS_IF([test "x$with_$1" != xno], [$4])
  AS_IF([test $have_$1 = yes], [AC_DEFINE([HAVE_$2], [1], [Built with $3.])],
        [test "x$with_$1" = xyes], [AC_MSG_ERROR([$1 not found; install its -dev package])])
  AM_CONDITIONAL([HAVE_$2], [test $have_$1 = yes])
])
LATTRACE_OPTIONAL([libdw], [LIBDW], [function names in stacks],
  [PKG_CHECK_MODULES([LIBDW], [libdw], [have_libdw=yes], [:])])
dnl libiberty has its own obstack, which does not match glibc's header. So glibc comes first.
LATTRACE_OPTIONAL([libiberty], [LIBIBERTY], [C++ and Rust demangling],
  [AC_CHECK_LIB([iberty], [cplus_demangle],
    [have_libiberty=yes LIBIBERTY_LIBS='-lc -liberty'])])
LATTRACE_OPTIONAL([ncurses], [NCURSES], [--live],
  [PKG_CHECK_MODULES([NCURSES], [ncursesw], [have_ncurses=yes], [:])])
LATTRACE_OPTIONAL([zydis], [ZYDIS], [--inline],
  [AS_IF([test $host_cpu = x86_64 && test $have_libdw = yes],
    [AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeFull], [have_zydis=yes ZYDIS_LIBS=-lZydis])])])
AC_SUBST([LIBIBERTY_LIBS])
AC_SUBST([ZYDIS_LIBS])

AS_CASE([$host_cpu], [x86_64 | aarch64], [], [AC_MSG_ERROR([lattrace runs on x86_64 and aarch64])])
AM_CONDITIONAL([X86_64], [test $host_cpu = x86_64])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [:], [AC_MSG_WARN([make check needs cmocka])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([optional parts:
  function names in stacks (libdw)   $have_libdw
  C++ and Rust names (libiberty)     $have_libiberty
  --live (ncursesw)                  $have_ncurses
  --inline (Zydis, libdw, x86-64)    $have_zydis])
