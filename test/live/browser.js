/** Opens reports in Chromium. */
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** RL_TRAIN_CHROMIUM, or else the `chromium` on the PATH. */
export function launchBrowser() {
  const executablePath = process.env.RL_TRAIN_CHROMIUM || execFileSync("which", ["chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-quic"] });
}

/** `trouble` gathers whatever a report must never cause: errors, dialogs, and requests for anything but itself. */
export async function openReport(browser, path, { hasClock, ...options } = {}) {
  const page = await browser.newPage({ offline: true, ...options });
  if (hasClock) await page.clock.install();
  const { href } = pathToFileURL(path);
  const trouble = [];
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url().split("?")[0] !== href && trouble.push(request.url()));
  await page.goto(href);
  return { page, trouble };
}

/** Moves the clock of a page that `hasClock` on to its next readings of its file, until `locator` is there. */
export async function pollFor(page, locator) {
  for (let polls = 0; (await locator.count()) === 0; polls++) {
    if (polls === 100) throw new Error(`${locator} did not appear in: ${await page.locator("header").innerText()}`);
    await page.clock.fastForward(5000);
    await page.waitForTimeout(100);
  }
}
