/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads each input as all that a workload can hand us: resolv.conf, hosts file and DNS reply. */
#include <assert.h>

#include "workload/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_host(const char *host, const union nb_addr *addr, void *context)
{
	assert(!strpbrk(host, " \t\r\n#ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
}

static void check_resolv_conf(FILE *file)
{
	struct nb_resolv_conf conf;
	size_t attempts = 0, bare = 0;

	nb_resolv_conf_read(&conf, file);
	assert(conf.server_count >= 1 && conf.server_count <= NB_MAX_SERVERS);
	for (char *name; (name = nb_resolv_conf_expand(&conf, "a.b", attempts)); attempts++) {
		bare += !strcmp(name, "a.b");
		free(name);
	}
	assert(bare == 1 && attempts == conf.search_count + 1);
	nb_resolv_conf_clear(&conf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	NB_AUTO_FCLOSE FILE *file = fmemopen((void *)data, size, "r");
	struct nb_answer answer;

	check_resolv_conf(file);
	rewind(file);
	nb_hosts_read(file, check_host, NULL);
	if (nb_answer_parse(data, size, &answer))
		assert(answer.count <= NB_MAX_ANSWER && answer.ttl_s <= INT32_MAX);
	return 0;
}
