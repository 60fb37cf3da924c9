// The console's language, and numbers and times in it.

import chinese from "./zh.js";

const preferred = localStorage.getItem("language") || navigator.language;
export const language = preferred.startsWith("zh") ? "zh-CN" : "en";

/** The text in that language, with the values in place of {0} and {1}. */
export function t(english, ...values) {
  const text = language === "zh-CN" && Object.hasOwn(chinese, english) ? chinese[english] : english;
  return text.replace(/\{(\d)\}/g, (_, index) => values[index]);
}

export const number = new Intl.NumberFormat(language, { maximumFractionDigits: 1 }).format;

export function duration(seconds) {
  if (seconds < 1)
    return `${number(seconds < 0.01 ? seconds * 1000 : Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

const day = new Intl.DateTimeFormat(language, { month: "short", day: "numeric" });

export function moment(time, { seconds = false } = {}) {
  const date = new Date(time);
  const clock = date.toTimeString().slice(0, seconds ? 8 : 5);
  return date.toDateString() === new Date().toDateString() ? clock : `${day.format(date)} ${clock}`;
}

export function tokens(usage) {
  return number(usage.input_tokens + usage.output_tokens);
}
