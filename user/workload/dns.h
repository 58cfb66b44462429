/* SPDX-License-Identifier: BSD-2-Clause */
/* What a resolver reads: resolv.conf, the hosts file and DNS replies. None of it is trusted. */
#pragma once

#include "address.h"
#include "base/base.h"

#define NB_DOMAIN_SIZE 256
#define NB_MAX_SERVERS 3 /* as in the C library */
#define NB_MAX_SEARCH 32 /* as in Kubernetes */
#define NB_MAX_ANSWER 128

struct nb_resolv_conf {
	union nb_addr servers[NB_MAX_SERVERS];
	size_t server_count; /* at least 1 */
	char *search[NB_MAX_SEARCH]; /* lower case, with no final dot */
	size_t search_count;
	unsigned int ndots;
};

/* `file` may be NULL, which reads as empty. */
void nb_resolv_conf_read(struct nb_resolv_conf *conf, FILE *file);
void nb_resolv_conf_clear(struct nb_resolv_conf *conf);

/* The full name to ask for at the given attempt, from 0. To be freed; NULL after the last. */
char *nb_resolv_conf_expand(const struct nb_resolv_conf *conf, const char *host, size_t attempt);

/* Visits each name of each line, in lower case. */
void nb_hosts_read(FILE *file,
		   void (*visit)(const char *host, const union nb_addr *addr, void *context),
		   void *context);

struct nb_answer {
	char question[NB_DOMAIN_SIZE]; /* lower case */
	union nb_addr addrs[NB_MAX_ANSWER];
	size_t count;
	uint32_t ttl_s; /* the shortest */
};

/* Whether `message` is a successful reply that gives addresses, through aliases or not. */
bool nb_answer_parse(const void *message, size_t size, struct nb_answer *answer);
