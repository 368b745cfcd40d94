/** A mock of the NVIDIA driver's library. It shows one card, and runs nothing. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileWith, scratchFolder } from "./scratch.js";

const DRIVER = `
#include <stdlib.h>
#include <string.h>
static int setting(const char* name) { return atoi(getenv(name)); }
int cuDriverGetVersion(int* version) { *version = setting("DRIVER"); return 0; }
int cuInit(unsigned flags) { return setting("CAPABILITY") ? 0 : 100; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int room, int device) { strncpy(name, getenv("CARD"), room); return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? setting("CAPABILITY") / 10 : setting("CAPABILITY") % 10;
  return 0;
}
int cuGetErrorString(int code, const char** text) { *text = "no CUDA-capable device is detected"; return 0; }`;

let folder;

/** The environment of a process that sees this card, under a driver for that CUDA. With capability 0 the driver finds none. */
export function beside({ name, capability }, version = 12040) {
  if (!folder) {
    folder = scratchFolder();
    const source = fileWith("driver.c", DRIVER);
    execFileSync("c++", ["-x", "c", "-shared", "-fPIC", source, "-o", join(folder, "libcuda.so.1")]);
  }
  return { LD_LIBRARY_PATH: folder, CARD: name, CAPABILITY: capability, DRIVER: version };
}
