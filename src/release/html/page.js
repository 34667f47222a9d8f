// Behind a proxy, only the browser knows the repository's URL.
const url = (location.origin + location.pathname).replace(/\/$/, "");
for (const span of document.querySelectorAll(".url")) {
  span.textContent = /^[\w:/.%-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`;
}
for (const button of document.querySelectorAll(".command button")) {
  button.addEventListener("click", () => {
    // `navigator.clipboard` does not exist on a plain HTTP site.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
