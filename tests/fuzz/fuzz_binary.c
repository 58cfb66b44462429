/* SPDX-License-Identifier: BSD-2-Clause */
/* Any bytes as a library that a workload maps: no probe is placed outside the file. */
#include <assert.h>
#include <sys/mman.h>

#include "base/base.h"
#include "workload/binary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	NB_AUTO_CLOSE int fd = memfd_create("library", MFD_CLOEXEC);
	struct nb_binary binary;

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	nb_binary_read(fd, &binary);
	for (size_t f = 0; binary.kind == NB_OPENSSL && f < NB_SSL_FUNCTIONS; f++)
		for (size_t i = 0; i < binary.functions[f].sites.exit_count; i++)
			assert(binary.functions[f].file_offset +
				       binary.functions[f].sites.exits[i].offset <
			       size);
	return 0;
}
