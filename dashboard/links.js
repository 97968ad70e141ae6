// Follows the dashboard's own links without loading the page again: Streamlit redraws on "popstate", and then sets
// every bound control from the URL. Its own st.page_link cannot stand in a table or a sentence.
if (!window.toolscopeLinks) {
  window.toolscopeLinks = true;
  const LINK = ".ts a[href]:not([target])";
  const main = () => document.querySelector(".stMain");
  const places = new Map(); // how far each URL was scrolled, since the browser only restores the window's scroll
  let restoring;

  // Streamlit writes a control's value over the present entry of the history, and adds an entry for what follows
  // from that, such as going back to the first page. Back needs the opposite: one entry for each thing the reader did.
  const push = history.pushState.bind(history);
  const replace = history.replaceState.bind(history);
  let readerActed = false;
  for (const type of ["pointerdown", "keydown", "input"]) addEventListener(type, () => (readerActed = true), true);
  history.pushState = replace;
  history.replaceState = (...entry) => {
    if (readerActed) places.set(location.href, main().scrollTop);
    (readerActed ? push : replace)(...entry);
    readerActed = false;
  };
  window.toolscopeCorrect = (url) => {
    replace(null, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
  };

  // A box that lost the focus at the press would have the page redrawn, and the link gone, before the click.
  const typing = () => document.activeElement?.matches("input");
  document.addEventListener("mousedown", (event) => {
    if (typing() && event.target.closest(LINK)) event.preventDefault();
  });

  document.addEventListener("click", async (event) => {
    const link = event.target.closest(LINK);
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    stopRestoring();
    const url = new URL(link.href);
    const drawnFor = new URLSearchParams(link.closest(".ts").dataset.query);
    const sameView = link.getAttribute("href").startsWith("?");
    if (typing()) {
      document.activeElement.blur(); // which puts what was typed into the URL
      await new Promise((done) => setTimeout(done, 50));
    }
    if (sameView) keepChanges(url.searchParams, drawnFor);
    const container = url.hash.slice(1); // the key of the one to scroll to
    url.hash = "";
    places.set(location.href, main().scrollTop);
    push(null, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!sameView) main().scrollTo(0, 0);
    if (container) keepScrolling(() => document.querySelector(`.st-key-${container}`)?.scrollIntoView());
  });

  // A link holds the URL that its page was drawn for. What a control has changed since then stays changed.
  const keepChanges = (parameters, drawnFor) => {
    const now = new URLSearchParams(location.search);
    for (const name of new Set([...now.keys(), ...drawnFor.keys()])) {
      if (String(parameters.getAll(name)) !== String(drawnFor.getAll(name))) continue;
      parameters.delete(name);
      for (const value of now.getAll(name)) parameters.append(name, value);
    }
  };

  document.addEventListener("click", async (event) => {
    const text = event.target.closest(".ts .copy");
    if (!text || !navigator.clipboard) return; // without HTTPS there is none, and the click only selects
    await navigator.clipboard.writeText(text.textContent);
    const said = Object.assign(document.createElement("div"), { className: "copied", role: "status" });
    document.body.appendChild(said).textContent = "Copied";
    setTimeout(() => said.remove(), 1500);
  });

  addEventListener("popstate", (event) => {
    readerActed = false;
    const top = places.get(location.href) ?? 0;
    if (event.isTrusted) keepScrolling(() => main().scrollTo(0, top));
  });

  // The page is drawn piece by piece, so keep returning to the place until it has been still for a second.
  const keepScrolling = (scroll) => {
    stopRestoring();
    let still = 0;
    restoring = setInterval(() => {
      scroll();
      still = document.querySelector('.stApp[data-test-script-state="notRunning"]') ? still + 1 : 0;
      if (still > 20) stopRestoring();
    }, 50);
  };
  const stopRestoring = () => clearInterval(restoring);
  for (const type of ["wheel", "touchstart", "pointerdown", "keydown"]) addEventListener(type, stopRestoring, true);
}
