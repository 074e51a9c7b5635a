// The decoder and the upload form.
"use strict";

const [decodeForm, uploadForm, decoded] = ["decode", "upload", "decoded"].map((id) => document.getElementById(id));

function say(form, className, ...words) {
  document.getElementById(`${form.id}-outcome`).replaceChildren(element("span", className, ...words));
}

async function post(form, address, body) {
  say(form, "quiet", "Working…");
  try {
    const response = await fetch(address, { method: "POST", body });
    const answer = await response.json();
    if (response.ok) return answer;
    say(form, "bad", answer.error ?? `Refused: ${answer.Detail}.`);
  } catch {
    say(form, "bad", "The worker did not answer. Try again in a moment.");
  }
}

function hexWithFault({ hex, bit }) {
  if (bit === undefined) return [hex];
  const at = 2 * Math.floor(bit / 8);
  return [hex.slice(0, at), element("mark", "", hex.slice(at, at + 2) || "(end)"), hex.slice(at + 2)];
}

function showItem(item, index) {
  const badge = element("span", `badge ${item.error ? "critical" : "healthy"}`, item.type ?? "No message");
  const where = [item.where, ...(item.layers ?? [])].join(" · ");
  const details = element("details", "record", element("summary", "", badge, element("small", "", where)));
  if (item.error) details.append(element("p", "bad", item.error));
  if (item.error && item.hex) details.append(element("pre", "hex", ...hexWithFault(item)));
  if (item.message) details.append(element("pre", "", JSON.stringify(item.message, null, 2)));
  details.open = index === 0 || Boolean(item.error);
  return details;
}

async function decode(input) {
  decoded.replaceChildren();
  const maxBytes = Number(decodeForm.dataset.maxBytes);
  if (input.size > maxBytes) return say(decodeForm, "bad", `That is over ${maxBytes / 1e6} MB: use ode decode.`);
  const answer = await post(decodeForm, `/api/decode?${new URLSearchParams({ name: input.name })}`, input);
  if (!answer) return;
  const failed = answer.items.filter((item) => item.error).length;
  const rest = answer.more ? " Only the first are shown: ode decode reads them all." : "";
  say(decodeForm, "", `${answer.items.length - failed} decoded, ${failed} failed.${rest}`);
  decoded.replaceChildren(...answer.items.map(showItem));
}

decodeForm.addEventListener("submit", (event) => {
  event.preventDefault();
  decode(new File([decodeForm.hex.value], "pasted"));
});
decodeForm.capture.addEventListener("change", ({ target }) => target.files.length && decode(target.files[0]));
decodeForm.parentElement.addEventListener("dragover", (event) => event.preventDefault());
decodeForm.parentElement.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  decode(event.dataTransfer.files[0]);
});

uploadForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { name } = uploadForm.log.files[0];
  if (await post(uploadForm, "/upload/obulog", new FormData(uploadForm))) {
    const link = Object.assign(element("a", "", "its ledger"), { href: `/rsus?${new URLSearchParams({ q: name })}` });
    say(uploadForm, "", `${name} is stored. See `, link, " for what became of each record.");
  }
});
