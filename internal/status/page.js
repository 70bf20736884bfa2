async function refresh() {
  try {
    const response = await fetch(location.href, {signal: AbortSignal.timeout(5000)});
    const fresh = new DOMParser().parseFromString((await response.text()).replace(/<style[^]*?<\/style>/, ""), "text/html");
    if (getSelection().isCollapsed) { // somebody may be copying an error
      document.querySelector("main").replaceChildren(...fresh.querySelector("main").childNodes);
      document.title = fresh.title;
    }
    document.getElementById("lost").hidden = true;
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
