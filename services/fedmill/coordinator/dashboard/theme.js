// Light or dark: the system's choice, unless the user has asked for the other.

const KEY = "fedmill.theme";

const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export const otherTheme = () => ((localStorage.getItem(KEY) ?? systemTheme()) === "dark" ? "light" : "dark");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY);
}

export function switchTheme() {
  if (otherTheme() === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, otherTheme());
  applyTheme();
}
