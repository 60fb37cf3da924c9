// The console's language, and numbers and times in it.

import chinese from "./zh.js";

/** @typedef {{code: string, params: Record<string, string | Coded>}} Coded */

const preferred = localStorage.getItem("language") || navigator.language;
export const language = preferred.startsWith("zh") ? "zh-CN" : "en";

const translations = new Map(language === "zh-CN" ? Object.entries(chinese) : []);

/** @type {Record<string, {core?: string, en?: string, zh: string}>} */
const messages = await (await fetch(new URL("messages.json", import.meta.url))).json();

/**
 * The text in that language, with the values in place of {0} and {1}.
 * @param {string} english
 * @param {unknown[]} values
 */
export function t(english, ...values) {
  const text = translations.get(english) ?? english;
  return text.replace(/\{(\d)\}/g, (_, index) => String(values[index]));
}

/**
 * A reason or an error from the core, in that language and with advice that fits the console.
 * @param {string} text
 * @param {Coded | null} [coded] what the API sent beside the text
 * @returns {string}
 */
export function explain(text, coded) {
  const entry = coded && messages[coded.code];
  if (!entry) return text;
  const wording = language === "zh-CN" ? entry.zh : (entry.en ?? entry.core ?? text);
  return wording.replace(/\{(\w+)\}/g, (_, name) => {
    const value = coded.params[name];
    return typeof value === "string" ? value : explain("", value);
  });
}

export const number = new Intl.NumberFormat(language, { maximumFractionDigits: 1 }).format;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1)
    return t("{0} ms", number(seconds < 0.01 ? seconds * 1000 : Math.round(seconds * 1000)));
  if (seconds < 120) return t("{0} s", number(seconds));
  return seconds < 7200 ? t("{0} min", number(seconds / 60)) : t("{0} h", number(seconds / 3600));
}

/** @param {number} amount */
export function dollars(amount) {
  return `$${amount.toFixed(amount > 0 && amount < 1 ? 4 : 2)}`;
}

const day = new Intl.DateTimeFormat(language, { month: "short", day: "numeric" });
const dayAndYear = new Intl.DateTimeFormat(language, { dateStyle: "medium" });

/** @param {string | number} time */
export function moment(time, { seconds = false } = {}) {
  const [date, now] = [new Date(time), new Date()];
  const clock = date.toTimeString().slice(0, seconds ? 8 : 5);
  if (date.toDateString() === now.toDateString()) return clock;
  return `${(date.getFullYear() === now.getFullYear() ? day : dayAndYear).format(date)} ${clock}`;
}

/** @param {{input_tokens: number, output_tokens: number}} usage */
export function tokens(usage) {
  return number(usage.input_tokens + usage.output_tokens);
}
