// Enlarges a picture in a dialog. Opening adds a step to the history, so that Back closes it.
const dialog = document.getElementById("enlarged");
const content = dialog.querySelector("div");

document.addEventListener("click", (event) => {
  const button = event.target.closest(".pictures button");
  if (!button) return;
  const legend = button.closest(".pictures").previousElementSibling;
  const parts = [button.querySelector("img"), button.nextElementSibling, legend];
  content.replaceChildren(...parts.map((part) => part.cloneNode(true)));
  dialog.showModal();
  content.scrollLeft = content.scrollWidth; // on a phone, the last panel has the outlines
  history.pushState({ enlarged: true }, "");
});
dialog.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) {
    // The link's target takes the dialog's place in the history.
    event.preventDefault();
    history.replaceState(null, "");
    location.replace(link.href);
  }
  dialog.close();
});
dialog.addEventListener("close", () => {
  if (history.state?.enlarged) history.back();
});
addEventListener("popstate", () => dialog.close());
