// Whatever comes from a run arrives as JSON, and is only ever set as text.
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
