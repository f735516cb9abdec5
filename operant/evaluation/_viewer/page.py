"""The viewer's page. Whatever comes from a run reaches it as JSON, and is only ever set as text."""

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Operant</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="viewer.css">
<body data-token="{token}" data-period="{period}">
<img id="frame" alt="The episode being played">
<aside>
  <p id="state" role="status">Connecting</p>
  <dl id="status"></dl>
  <button id="skip">Skip episode (n)</button>
  <button id="quit">Quit (q)</button>
</aside>
<script src="viewer.js"></script>
</body>
</html>
"""

STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { display: flex; flex-wrap: wrap; gap: 1.5rem; margin: 1.5rem; align-items: start; }
img { flex: 2 1 24rem; min-width: 0; max-height: 90vh; object-fit: contain; image-rendering: pixelated; }
aside { flex: 1 1 18rem; }
#state { margin-top: 0; font-weight: bold; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0.2rem 1rem; font-variant-numeric: tabular-nums; }
dt { opacity: 0.7; }
dd { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
button { font: inherit; padding: 0.4rem 0.9rem; }
"""

SCRIPT = """
const element = (id) => document.getElementById(id);
const { token, period } = document.body.dataset;

function send(command) {
  fetch(command, { method: "POST", headers: { "X-Operant-Token": token } }).catch(() => {});
}

function showStatus(status) {
  for (const [name, value] of Object.entries(status)) {
    if (!element(name)) {
      const label = Object.assign(document.createElement("dt"), { textContent: name });
      element("status").append(label, Object.assign(document.createElement("dd"), { id: name }));
    }
    if (element(name).textContent !== value) element(name).textContent = value;
  }
}

async function refresh() {
  const next = new Promise((resolve) => setTimeout(resolve, Math.max(15, period)));
  const [status, frame] = await Promise.all([fetch("status"), fetch("frame")]);
  showStatus(await status.json());
  if (frame.status === 200) {
    const image = element("frame"), old = image.src;
    image.src = URL.createObjectURL(await frame.blob());
    await image.decode();
    URL.revokeObjectURL(old);
  }
  if (element("state").textContent !== "Running") element("state").textContent = "Running";
  await next;
}

async function follow() {
  try {
    for (;;) await refresh();
  } catch {
    element("state").textContent = "The run has ended";
    element("skip").disabled = element("quit").disabled = true;
  }
}

for (const command of ["skip", "quit"]) element(command).onclick = () => send(command);
document.onkeydown = (event) => {
  const command = { n: "skip", q: "quit" }[event.key];
  if (command && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) send(command);
};
follow();
"""
