/** Runs the GPU's self-test as `doctor` does, and prints the verdict as JSON. Having to step down counts as a failure. */
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { describeVerdict, retestCard } from "#dist/engine/self-test/self-test.js";
import { failed, met } from "./verdicts.js";

const { device } = await openDevice(deviceSettings.parse({ device: "cuda" }));
const verdict = await retestCard(device.card, device.info.threads).then(
  (found) => (found.off.length === 0 ? met : failed)(describeVerdict(found)),
  ({ message }) => failed(message),
);
await device.close();
console.log(JSON.stringify([verdict]));
