export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --ink: #1a1f2b; --soft: #596273; --line: #dde1e8; --well: #f2f4f7;
  --accent: #2753d4; --on-accent: #fff; --good: #14703f; --bad: #b3261e; --wait: #8a5700;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1218; --card: #181c25; --ink: #e8ebf1; --soft: #9ba4b5; --line: #2c3340; --well: #11141b;
    --accent: #8aa9ff; --on-accent: #0b1228; --good: #67d496; --bad: #ff9289; --wait: #f2bf5e;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 44rem; margin: 0 auto; padding: 0 1rem 3rem; overflow-wrap: anywhere;
  background: var(--page); color: var(--ink); font: 1rem/1.5 system-ui, sans-serif;
}
header { display: flex; align-items: baseline; flex-wrap: wrap; gap: .25rem 1rem; justify-content: space-between; padding: 1.25rem 0; }
header > a { color: inherit; font-weight: 650; text-decoration: none; }
header form { color: var(--soft); font-size: .9rem; }
header button { margin-left: .5rem; padding: 0; border: 0; background: none; color: var(--accent); font-weight: 400; }
main { padding: clamp(1rem, 5vw, 2rem); border: 1px solid var(--line); border-radius: .75rem; background: var(--card); }
main > :last-child { margin-bottom: 0; }
h1 { margin: 0 0 .25rem; font-size: 1.5rem; line-height: 1.25; }
h2 { margin: 1.75rem 0 .5rem; color: var(--soft); font-size: .75rem; letter-spacing: .06em; text-transform: uppercase; }
p { margin: .25rem 0 1rem; }
a { color: var(--accent); }
small { display: block; }
time { white-space: nowrap; }
small, .soft, dt { color: var(--soft); }
.good { color: var(--good); } .bad { color: var(--bad); } .wait { color: var(--wait); }
code, .arguments { font: .9rem/1.6 ui-monospace, monospace; }
/* Clipped, so that stacked accents cannot draw over the rest of the page. */
bdi { display: inline-block; max-width: 100%; overflow: clip; vertical-align: top; white-space: break-spaces; }
mark { margin: 0 .1em; padding: 0 .25em; border-radius: .25em; background: var(--bad); color: var(--card); font-size: .8em; }
mark { direction: ltr; unicode-bidi: isolate; white-space: nowrap; }
dl { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: .25rem 1.25rem; margin: 0; }
dd { margin: 0; }
.arguments { padding: .75rem 1rem; overflow-x: auto; border: 1px solid var(--line); border-radius: .5rem; background: var(--well); }
.arguments dl dl, .arguments ol dl { min-width: 12rem; padding-left: .75rem; border-left: 2px solid var(--line); }
.arguments ol { margin: 0; padding-left: 2rem; }
.arguments li + li { margin-top: .25rem; }
.arguments ::marker { color: var(--soft); }
ul { margin: 1.25rem 0 0; padding: 0; list-style: none; }
.questions li { margin-top: .75rem; padding: .25rem 0 .25rem 1rem; border-left: 3px solid currentColor; }
.questions li > bdi { display: block; color: var(--ink); font-size: 1.1rem; }
.questions small { color: inherit; }
.requests a { display: block; padding: .75rem 0; border-top: 1px solid var(--line); color: inherit; text-decoration: none; }
.requests a:hover strong { text-decoration: underline; }
.requests strong { color: var(--accent); }
.answer { display: flex; flex-wrap: wrap; gap: .75rem; margin-top: 1.75rem; }
button {
  padding: .6rem 1.5rem; border: 1px solid var(--line); border-radius: .5rem; cursor: pointer;
  background: var(--card); color: var(--bad); font: inherit; font-weight: 600;
}
button[value=yes] { border-color: var(--accent); background: var(--accent); color: var(--on-accent); }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
`;
