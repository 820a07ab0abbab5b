export type Child = Node | string | false | undefined | Child[];

/** Attributes by name, and listeners as `onclick`. `false` and `undefined` leave one out. */
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

const flatten = (child: Child): (Node | string)[] =>
  Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : [];

/** Replaces an element's children. A string always becomes a text node: nothing on the page is parsed as markup. */
export const fill = (parent: Element, ...children: Child[]): void => parent.replaceChildren(...flatten(children));

function build<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  fill(element, children);
  return element;
}

export const h = <Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] => build(document.createElement(tag), attributes, children);

export const svg = <Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] =>
  build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** Like `fill`, and gives the focus back to the element with the same `data-key`. */
export function refill(parent: Element, ...children: Child[]): void {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute('data-key');
  fill(parent, children);
  if (key) parent.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Makes `wanted` the children without moving those that stay, so that they keep their focus and selection. */
export function reconcile(parent: Element, wanted: Element[]): void {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
