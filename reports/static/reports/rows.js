// Adds, moves and removes the rows of a list in a form. The order on the page is the order sent.
document.addEventListener("click", ({ target }) => {
  const list = target.closest("[data-rows]");
  const row = target.closest("tr");
  switch (list && target.dataset.act) {
    case "add": {
      const added = list.querySelector("template").content.firstElementChild.cloneNode(true);
      list.querySelector("tbody").append(added);
      added.querySelector("input").focus();
      break;
    }
    case "up":
      if (row.previousElementSibling) row.after(row.previousElementSibling);
      break;
    case "remove":
      row.remove();
      list.querySelector("[data-act=add]").focus();
  }
});
