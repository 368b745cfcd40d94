/**
 * Brings the page in line with a new drawing of it, and touches only what differs. A node that stays keeps what the
 * reader has done with it: its focus, selection, scroll position, and whether it is open.
 */

const HANDLERS = ["onclick", "oninput", "onkeydown", "onfocus", "onblur"] as const;

/** Nodes of one identity are the same thing. Those that `tagged` has not marked go by their order. */
function identityOf(node: Node): string {
  return node instanceof HTMLElement ? [node.tagName, node.className, node.id, node.dataset.key].join() : node.nodeName;
}

function patchElement(old: HTMLElement, fresh: HTMLElement): void {
  // A canvas is its chart's.
  if (old instanceof HTMLCanvasElement) return;
  // Its value may change when its options move to the old one.
  const value = fresh instanceof HTMLInputElement || fresh instanceof HTMLSelectElement ? fresh.value : undefined;
  for (const name of old.getAttributeNames())
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const each of fresh.attributes)
    if (old.getAttribute(each.name) !== each.value) old.setAttribute(each.name, each.value);
  for (const name of HANDLERS) Reflect.set(old, name, fresh[name]);
  if (!old.ariaLive) patchChildren(old, [...fresh.childNodes]);
  if (value !== undefined && Reflect.get(old, "value") !== value) Reflect.set(old, "value", value);
}

/** No node is moved, as that would take its focus. */
export function patchChildren(parent: HTMLElement, children: readonly Node[]): void {
  const left = [...parent.childNodes];
  for (const fresh of children) {
    const index = left.findIndex((node) => identityOf(node) === identityOf(fresh));
    if (index < 0) {
      parent.insertBefore(fresh, left[0] ?? null);
      continue;
    }
    for (const gone of left.splice(0, index)) gone.remove();
    const old = left.shift()!;
    if (old instanceof HTMLElement) patchElement(old, fresh as HTMLElement);
    else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  }
  for (const gone of left) gone.remove();
}
