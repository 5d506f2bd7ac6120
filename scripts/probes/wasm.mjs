// Runs the module built from wasm.rs. A failed assertion prints its message, and traps.

import { readFileSync } from "node:fs";

const print = (start, length) =>
  console.error(Buffer.from(instance.exports.memory.buffer, start, length).toString());

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const instance = new WebAssembly.Instance(module, { probe: { print } });
instance.exports.run();
console.log("With no system clock `build` names ManualClock, on which Limiter, Keyed and Quotas work");
