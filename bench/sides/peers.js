/**
 * The peers, each of which installs itself. A peer has a `name` and three functions:
 * - `version()`;
 * - `probe(job, shallowJob, options)`, which gives its fastest `settings` and the seconds of each that it `tried`;
 * - `run(job, settings, options)`, which gives `seconds`, and where it knows them each step's completion `lengths`, its
 *   trained `tokens`, the `texts` and its `peakBytes`.
 *
 * Settings that were found are kept until the version changes, or the text of the peer's `probeFile` if it has one.
 */
import { llama } from "./llama.js";
import { transformers, trl } from "./python.js";
import { transformersJs } from "./transformers-js.js";

export const PEERS = { trl, transformers, "llama.cpp": llama, "transformers.js": transformersJs };

export const peerTitle = (key) => PEERS[key]?.name ?? key;
