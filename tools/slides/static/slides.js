// reveal.js ignores the keyboard while an input has focus. Release a slider after a drag,
// and on the keys that a presentation remote sends.
const blurSlider = () => document.activeElement.matches("input") && document.activeElement.blur();
document.addEventListener("pointerup", blurSlider);
document.addEventListener("keydown", (event) => {
  if (["PageDown", "PageUp", "Escape", " "].includes(event.key)) blurSlider();
}, { capture: true });

// The speaker view lacks MathJax's stylesheet, and would show each formula's MathML as well.
window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  document.querySelectorAll(".notes mjx-assistive-mml").forEach((node) => node.remove());
});
