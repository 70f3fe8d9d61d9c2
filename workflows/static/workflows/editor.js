// The editor works without this. It keeps the keyboard's place, and guards unsaved changes.
addEventListener("load", () => {
  const form = document.getElementById("editor");
  // The admin hides its page until it has started, which is too late for autofocus.
  form.querySelector("[autofocus]")?.focus();

  let unsaved = "unsaved" in form.dataset;
  let sending = false;
  form.addEventListener("input", () => (unsaved = true));
  form.addEventListener("submit", () => {
    sending = true;
    setTimeout(() => (sending = false), 5000); // after an export, the page is still here
  });
  addEventListener("beforeunload", (event) => unsaved && !sending && event.preventDefault());
});
