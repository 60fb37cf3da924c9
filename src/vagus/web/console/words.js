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
  if (seconds < 1) return `${number(seconds < 0.01 ? seconds * 1000 : Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export function moment(time, { seconds = false } = {}) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { month: "short", day: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined };
  return date.toLocaleString(language, { ...day, ...clock, hourCycle: "h23" });
}

export function tokens(usage) {
  return number(usage.input_tokens + usage.output_tokens);
}
