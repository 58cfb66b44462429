// SPDX-License-Identifier: BSD-2-Clause
// Usage: caller.mjs METHOD URL. Calls once for each line of input, and prints the status or error.

import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";

const [method, url] = process.argv.slice(2);

for await (const _ of createInterface({ input: process.stdin })) {
    try {
        const response = await fetch(url, { method });
        await response.arrayBuffer();
        // The connection returns to the pool one turn of the loop later.
        await setImmediate();
        console.log(`${response.status}`);
    } catch (error) {
        console.log(`${error}: ${error.cause}`);
    }
}
