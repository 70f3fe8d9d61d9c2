// Unfold copies a chosen file's name into the nearest text field, or fails for want of one. That
// suits its own upload widget, so its listener must not hear of the plain inputs in our forms.
document.addEventListener(
  "change",
  (event) => event.target.matches(".b input[type=file]") && event.stopPropagation(),
  { capture: true },
);
