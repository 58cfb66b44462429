/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the probes on OpenSSL share with the daemon that places them. */
#pragma once

#include "types.h"

#define NB_SSL_FUNCTION_TABLE(X)           \
	X(NB_SSL_READ, "SSL_read")         \
	X(NB_SSL_READ_EX, "SSL_read_ex")   \
	X(NB_SSL_WRITE, "SSL_write")       \
	X(NB_SSL_WRITE_EX, "SSL_write_ex") \
	X(NB_SSL_WRITE_EX2, "SSL_write_ex2")

enum NB_BYTE nb_ssl_function { NB_SSL_FUNCTION_TABLE(NB_AS_ENUM) NB_SSL_FUNCTIONS };

#define NB_MAX_LIBRARIES 64

/* The attach cookie of a uprobe, which tells the program where it stands. */
union nb_ssl_site {
	struct {
		__u16 depth; /* bytes from the stack pointer up to the return address */
		__u8 library; /* below NB_MAX_LIBRARIES */
		enum nb_ssl_function function;
	};
	__u64 cookie;
};
NB_ASSERT_SIZE(union nb_ssl_site, 8);
