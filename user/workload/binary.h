/* SPDX-License-Identifier: BSD-2-Clause */
/* What TLS a program or library holds, and where to probe it if that is OpenSSL 3. */
#pragma once

#include "tls.h"
#include "workload/sites.h"

#define NB_TLS_KIND_TABLE(X)                                       \
	X(NB_NO_TLS, "")                                           \
	X(NB_OPENSSL, "OpenSSL")                                   \
	X(NB_GO, "Go")                                             \
	X(NB_JAVA, "Java")                                         \
	X(NB_RUSTLS, "rustls")                                     \
	X(NB_GNUTLS, "GnuTLS")                                     \
	X(NB_OPENSSL_RELATIVE, "BoringSSL, LibreSSL or OpenSSL 1") \
	X(NB_OPENSSL_UNREADABLE, "OpenSSL with unfamiliar machine code")

enum nb_tls_kind { NB_TLS_KIND_TABLE(NB_AS_ENUM) NB_TLS_KINDS };

struct nb_ssl_code {
	uint64_t file_offset;
	struct nb_sites sites; /* no exits: nothing to probe */
};

struct nb_binary {
	enum nb_tls_kind kind;
	struct nb_ssl_code functions[NB_SSL_FUNCTIONS]; /* of NB_OPENSSL */
};

/* The file belongs to the workload, and may hold anything. */
void nb_binary_read(int fd, struct nb_binary *binary);
