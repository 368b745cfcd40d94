/**
 * A page on disk may fetch nothing, but it may load its own file in a frame. There this function hands the file's state
 * to the open page, with its data if that is newer, and ends the loading. It is called after each of the two. Its text
 * is put into the page as it is, so it uses nothing from outside itself.
 */
export function answerOpenPage(): void {
  const [purpose, key, written] = window.name.split(" ");
  if (purpose !== "rl-train-update" || window.parent === window) return;
  const state = JSON.parse(document.getElementById("state")!.textContent);
  const data = document.getElementById("data")?.textContent;
  const version = document.querySelector<HTMLMetaElement>("meta[name=version]")!.content;
  // Any page can put this one in a frame. Only one that was read from the same file has its key.
  const isOwn = state.key === key;
  if (isOwn && version !== written && !data) return;
  window.parent.postMessage(isOwn ? { state, version, data } : {}, "*");
  window.stop();
}
