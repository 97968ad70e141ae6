// Follows the dashboard's own links without loading the page again: Streamlit redraws on "popstate".
if (!window.toolscopeLinks) {
  window.toolscopeLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".ts a[href]");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!link.getAttribute("href").startsWith("?")) document.querySelector(".stMain")?.scrollTo(0, 0);
  });
}
