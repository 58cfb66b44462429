/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads resolv.conf, hosts files and DNS replies. c-ares decodes the replies. It is kept from the
 * files, since it mixes in this process's environment and knows only this process's hosts file.
 */
#include "workload/dns.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <ctype.h>

#include "workload/ares_api.h"

#define BLANKS " \t\r\n"
#define MAX_NDOTS 15

/* Host names are the same in either case, and with or without the final dot. */
static char *normalise(char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < length; i++)
		name[i] = (char)tolower((unsigned char)name[i]);
	if (length && name[length - 1] == '.')
		name[length - 1] = '\0';
	return name;
}

static bool parse_addr(const char *text, union nb_addr *addr)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, addr) == 1;
	nb_addr_set_v4(addr, v4.s_addr);
	return true;
}

struct lines {
	FILE *file;
	char *line, *rest;
	size_t size;
};

/* Moves to the next line that has a word before any comment, and returns that word. */
static char *next_line(struct lines *lines)
{
	while (lines->file && getline(&lines->line, &lines->size, lines->file) > 0) {
		char *word;

		lines->line[strcspn(lines->line, "#;")] = '\0';
		word = strtok_r(lines->line, BLANKS, &lines->rest);
		if (word)
			return word;
	}
	free(lines->line);
	return NULL;
}

static char *next_word(struct lines *lines)
{
	return strtok_r(NULL, BLANKS, &lines->rest);
}

void nb_resolv_conf_clear(struct nb_resolv_conf *conf)
{
	while (conf->search_count)
		free(conf->search[--conf->search_count]);
}

static void read_server(struct nb_resolv_conf *conf, struct lines *lines)
{
	const char *word = next_word(lines);

	if (word && conf->server_count < NB_MAX_SERVERS &&
	    parse_addr(word, &conf->servers[conf->server_count]))
		conf->server_count++;
}

static void read_search(struct nb_resolv_conf *conf, struct lines *lines)
{
	nb_resolv_conf_clear(conf);
	for (char *word; conf->search_count < NB_MAX_SEARCH && (word = next_word(lines));)
		if (*normalise(word) && strlen(word) < NB_DOMAIN_SIZE)
			conf->search[conf->search_count++] = nb_strdup(word);
}

static void read_options(struct nb_resolv_conf *conf, struct lines *lines)
{
	for (const char *word; (word = next_word(lines));) {
		if (!strncmp(word, "ndots:", strlen("ndots:"))) {
			unsigned long ndots = strtoul(word + strlen("ndots:"), NULL, 10);

			conf->ndots = ndots < MAX_NDOTS ? (unsigned int)ndots : MAX_NDOTS;
		}
	}
}

void nb_resolv_conf_read(struct nb_resolv_conf *conf, FILE *file)
{
	struct lines lines = { .file = file };

	*conf = (struct nb_resolv_conf){ .ndots = 1 };
	for (const char *key; (key = next_line(&lines));) {
		if (!strcmp(key, "nameserver"))
			read_server(conf, &lines);
		else if (!strcmp(key, "search") || !strcmp(key, "domain"))
			read_search(conf, &lines);
		else if (!strcmp(key, "options"))
			read_options(conf, &lines);
	}
	if (!conf->server_count)
		nb_addr_set_v4(&conf->servers[conf->server_count++], htonl(INADDR_LOOPBACK));
}

char *nb_resolv_conf_expand(const struct nb_resolv_conf *conf, const char *host, size_t attempt)
{
	size_t dots = 0, as_it_is;

	for (const char *at = host; *at; at++)
		dots += *at == '.';
	as_it_is = dots >= conf->ndots ? 0 : conf->search_count;
	if (attempt > conf->search_count)
		return NULL;
	if (attempt == as_it_is)
		return nb_strdup(host);
	return nb_format("%s.%s", host, conf->search[attempt - (attempt > as_it_is)]);
}

void nb_hosts_read(FILE *file,
		   void (*visit)(const char *host, const union nb_addr *addr, void *context),
		   void *context)
{
	struct lines lines = { .file = file };
	union nb_addr addr;

	for (char *word; (word = next_line(&lines));)
		if (parse_addr(word, &addr))
			while ((word = next_word(&lines)))
				visit(normalise(word), &addr, context);
}

static union nb_addr *add_record(struct nb_answer *answer, int ttl_s)
{
	uint32_t lasts_s = ttl_s < 0 ? 0 : (uint32_t)ttl_s;

	if (!answer->count || lasts_s < answer->ttl_s)
		answer->ttl_s = lasts_s;
	return &answer->addrs[answer->count++];
}

static void read_v4(const unsigned char *message, int size, struct nb_answer *answer)
{
	struct ares_addrttl records[NB_MAX_ANSWER];
	int count = NB_MAX_ANSWER;

	if (ares_parse_a_reply(message, size, NULL, records, &count) == ARES_SUCCESS)
		for (int i = 0; i < count; i++)
			nb_addr_set_v4(add_record(answer, records[i].ttl),
				       records[i].ipaddr.s_addr);
}

static void read_v6(const unsigned char *message, int size, struct nb_answer *answer)
{
	struct ares_addr6ttl records[NB_MAX_ANSWER];
	int count = NB_MAX_ANSWER;

	if (ares_parse_aaaa_reply(message, size, NULL, records, &count) == ARES_SUCCESS)
		for (int i = 0; i < count; i++)
			memcpy(add_record(answer, records[i].ttl), &records[i].ip6addr,
			       sizeof(union nb_addr));
}

bool nb_answer_parse(const void *message, size_t size, struct nb_answer *answer)
{
	const unsigned char *bytes = message, *type;
	char *question;
	HEADER header;
	long length;

	answer->count = 0;
	if (size <= sizeof(header) || size > NS_MAXMSG)
		return false;
	memcpy(&header, message, sizeof(header));
	if (!header.qr || header.opcode != ns_o_query || header.rcode != ns_r_noerror ||
	    ares_expand_name(bytes + sizeof(header), bytes, (int)size, &question, &length))
		return false;
	NB_COPY(answer->question, normalise(question));
	ares_free_string(question);
	if (sizeof(header) + (size_t)length + NS_QFIXEDSZ > size)
		return false;
	type = bytes + sizeof(header) + length;
	if (!type[0] && type[1] == ns_t_a)
		read_v4(bytes, (int)size, answer);
	else if (!type[0] && type[1] == ns_t_aaaa)
		read_v6(bytes, (int)size, answer);
	return answer->count;
}
