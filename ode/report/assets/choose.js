// Choosing a finding points out its lanes, connections and signal groups. Shared by the report and the live page.
"use strict";

const chosenKeys = new WeakMap();

function showChoice(site) {
  const findings = [...site.querySelectorAll(".finding")];
  const key = chosenKeys.has(site) ? chosenKeys.get(site) : site.querySelector(".fault:not(.over) .finding")?.dataset.key;
  const chosen = findings.find((finding) => finding.dataset.key === key);
  const words = (text) => (text ?? "").split(" ").filter(Boolean);
  const [lanes, links, groups] = ["lanes", "links", "groups"].map((name) => words(chosen?.dataset[name]));

  for (const finding of findings) {
    finding.classList.toggle("chosen", finding === chosen);
    finding.querySelector("button").setAttribute("aria-pressed", finding === chosen);
  }
  const mark = (selector, isHot) => {
    for (const shape of site.querySelectorAll(selector)) shape.classList.toggle("hot", isHot(shape.dataset));
  };
  mark("[data-group]", (shape) => (shape.link && links.length ? links.includes(shape.link) : groups.includes(shape.group)));
  mark("[data-lane]", (shape) =>
    lanes.length ? lanes.includes(shape.lane) : words(shape.groups).some((group) => groups.includes(group)),
  );
}

function showChoices() {
  document.querySelectorAll(".site").forEach(showChoice);
}

function zoom(button) {
  const whole = button.getAttribute("aria-pressed") !== "true";
  const plan = button.closest(".map").querySelector(".plan");
  button.setAttribute("aria-pressed", whole);
  plan.classList.toggle("whole", whole);
  plan.setAttribute("viewBox", whole ? plan.dataset.whole : plan.dataset.close);
}

document.addEventListener("click", ({ target }) => {
  const finding = target.closest(".finding > button")?.parentElement;
  if (finding) {
    const site = finding.closest(".site");
    chosenKeys.set(site, finding.classList.contains("chosen") ? null : finding.dataset.key);
    showChoice(site);
  } else if (target.matches(".zoom")) {
    zoom(target);
  }
});

addEventListener("beforeprint", () => document.querySelectorAll(".sheet").forEach((sheet) => (sheet.open = true)));
showChoices();
