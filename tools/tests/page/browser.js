// Opens the page that PAGE names in headless Chromium and then Firefox, as a user with no network would.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { User, setSize } from "./user.js";

const PATIENCE_MS = 120_000;

/** Each is put offline and resolves no name, so its own services cannot reach out either. */
const BROWSERS = {
  chromium: {
    browser: "chrome",
    pipe: true,
    args: ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-component-update", "--no-pings"],
  },
  "firefox-esr": {
    browser: "firefox",
    args: ["--offline"],
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.trr.mode": 5,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
      "dom.push.connection.enabled": false,
      "app.update.disabledForTesting": true,
      "media.gmp-manager.updateEnabled": false,
      "toolkit.telemetry.unified": false,
      "datareporting.healthreport.uploadEnabled": false,
      "telemetry.fog.test.localhost_port": -1,
      "dom.ipc.processPrelaunch.enabled": false,
      "ui.systemUsesDarkTheme": 1,
      "layout.css.prefers-color-scheme.content-override": 0,
    },
  },
};

function findProgram(name) {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, name));
  return paths.find(existsSync) ?? assert.fail(`${name} is not on PATH; scripts/test installs it`);
}

async function inBrowser(name, parts) {
  const settings = { timeout: PATIENCE_MS, protocolTimeout: PATIENCE_MS, defaultViewport: null };
  const browser = await puppeteer.launch({ executablePath: findProgram(name), ...settings, ...BROWSERS[name] });
  try {
    const [page] = await browser.pages();
    page.setDefaultTimeout(PATIENCE_MS);
    await setSize(page, 1280, 900);
    if (name === "chromium") {
      await page.setOfflineMode(true);
      await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
    }
    const url = pathToFileURL(process.env.PAGE).href;
    const complaints = [];
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.stack ?? error.message));
    // Firefox's own style sheet for controls holds a font.
    const isExpected = (asked) => asked.split("#")[0] === url || (name === "firefox-esr" && asked.startsWith("data:font/"));
    page.on("request", (request) => isExpected(request.url()) || complaints.push(request.url()));
    for (const [index, part] of parts.entries()) {
      if (index) await page.goto("about:blank");
      await page.goto(url);
      assert.deepEqual(complaints, []);
      await part(new User(page, name));
      assert.deepEqual(complaints, []);
    }
  } catch (error) {
    throw new Error(`it failed in ${name}`, { cause: error });
  } finally {
    await browser.close();
  }
}

/** Runs each part on a fresh page, and fails if that logged anything or asked for any other file. The system's theme is dark. */
export async function withPage(...parts) {
  for (const name of process.env.LJTEST_BROWSER ? [process.env.LJTEST_BROWSER] : Object.keys(BROWSERS)) await inBrowser(name, parts);
}
