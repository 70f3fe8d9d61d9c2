// The record browser. The server searches for half a second at a time, so that the first
// matches show at once; this asks it to go on until the screen is full or the records end.
(() => {
  const [rows, onward, extent] = ["rows", "onward", "extent"].map((id) => document.getElementById(id));
  if (!rows) return;
  const screenful = Number(rows.dataset.screenful);
  const shown = () => rows.children.length / 2;
  let searching = false;

  function report() {
    const count = `${shown().toLocaleString()} record${shown() === 1 ? "" : "s"}`;
    if (onward.hidden) extent.textContent = shown() ? `${count}. There are no more.` : "No record matches.";
    else extent.textContent = searching ? `${count} so far. Searching: ${onward.dataset.searched}%` : `${count} so far.`;
  }

  async function goOn() {
    const response = await fetch(onward.href, { redirect: "error", headers: { "X-Live": "1" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const [found, next] = [page.getElementById("rows"), page.getElementById("onward")];
    if (!found) throw new Error(page.getElementById("fault")?.textContent ?? "");
    rows.append(...found.children);
    rows.dispatchEvent(new Event("bailee:added", { bubbles: true }));
    if (next.hidden && document.activeElement === onward) rows.closest("[tabindex]").focus({ preventScroll: true });
    onward.hidden = next.hidden;
    onward.href = next.getAttribute("href") ?? "";
    onward.dataset.searched = next.dataset.searched;
  }

  async function fill(wanted) {
    if (searching) return;
    searching = true;
    try {
      while (!onward.hidden && shown() < wanted) {
        report();
        await goOn();
      }
      searching = false;
      report();
    } catch (error) {
      searching = false;
      extent.textContent = `The search stopped before the end. ${error.message}`;
    }
  }

  onward.addEventListener("click", (event) => {
    event.preventDefault();
    fill(shown() + screenful);
  });
  rows.addEventListener("click", (event) => {
    const row = event.target.closest("tr");
    const button = row.querySelector(".b-unfold");
    if (!button || (event.target !== button && String(getSelection()))) return;
    row.nextElementSibling.hidden = !row.nextElementSibling.hidden;
    button.ariaExpanded = String(!row.nextElementSibling.hidden);
  });
  fill(screenful);
})();
