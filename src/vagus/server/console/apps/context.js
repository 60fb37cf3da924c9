// What an app is told of its surroundings: the theme, the language and its room.

import { language } from "../words.js";

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

/** The extension's style variables, and the console's own that stand for them. */
const VARIABLES = {
  "--color-background-primary": "--card",
  "--color-background-secondary": "--well",
  "--color-background-tertiary": "--side",
  "--color-background-inverse": "--ink",
  "--color-text-primary": "--ink",
  "--color-text-secondary": "--muted",
  "--color-text-tertiary": "--muted",
  "--color-text-inverse": "--card",
  "--color-border-primary": "--edge",
  "--color-border-secondary": "--edge",
  "--color-border-tertiary": "--edge",
  "--color-ring-primary": "--accent",
  "--font-mono": "--mono",
};

/** @param {HTMLElement} stage  what holds the frame @param {string} mode @param {number} maxHeight */
export function contextOf(stage, mode, maxHeight) {
  const style = getComputedStyle(document.documentElement);
  const chosen = document.documentElement.style.colorScheme;
  const variables = Object.entries(VARIABLES).map(([name, own]) => [
    name,
    style.getPropertyValue(own),
  ]);
  const height = mode === "inline" ? { maxHeight } : { height: stage.clientHeight };
  return {
    theme: chosen || (darkSystem.matches ? "dark" : "light"),
    styles: { variables: { ...Object.fromEntries(variables), "--font-sans": style.fontFamily } },
    displayMode: mode,
    availableDisplayModes: ["inline", "fullscreen"],
    containerDimensions: { width: stage.clientWidth, ...height },
    locale:
      language === "en" && navigator.language.startsWith("en") ? navigator.language : language,
    timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    userAgent: "vagus",
    platform: "web",
    deviceCapabilities: {
      touch: navigator.maxTouchPoints > 0,
      hover: matchMedia("(hover: hover)").matches,
    },
  };
}

/** Call back when the theme changes. @param {() => void} changed */
export function watchContext(changed) {
  darkSystem.addEventListener("change", changed);
  new MutationObserver(changed).observe(document.documentElement, { attributeFilter: ["style"] });
}
