// Describes elements and patches the page to match. Elements that stay are never rebuilt or moved out from under
// the focus, so an update keeps the caret, the selection and the scroll. Strings only ever become text nodes.

const SVG = new Set(["svg", "g", "path", "rect", "line", "title"]);
const shown = new WeakMap(); // element -> the description that it shows
const keys = new WeakMap();

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

/** `h("a.button", { href }, "Open")`. A `key` prop keeps an element's identity when its place in a list changes. */
export function h(spec, props, ...children) {
  const [tag, ...classes] = spec.split(".");
  const names = [...classes, ...[props.class].flat()].filter(Boolean).join(" ");
  return new Description(tag, { ...props, class: names || null }, children);
}

export function render(parent, children) {
  const old = new Map(Array.from(parent.childNodes, (node) => [keys.get(node) ?? node, node]));
  const wanted = Array.from(flatten(children, ""), ([key, child]) => {
    const node = old.get(key) ?? create(child);
    old.delete(key);
    keys.set(node, key);
    if (child instanceof Description) update(node, child);
    else if (node.data !== String(child)) node.data = String(child);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || (node.isConnected && node.contains(document.activeElement))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** The `data-` attribute of the nearest element around the focus that has one. */
export function focused(name) {
  return document.activeElement?.closest(`[data-${name}]`)?.dataset[name];
}

function* flatten(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* flatten(child, `${path}${index}.`);
    else if (child instanceof Description) yield [`${path}${child.tag} ${child.props.key ?? index}`, child];
    else if (child != null && child !== false && child !== "") yield [`${path}${index}`, child];
  }
}

function create(child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const { tag } = child;
  return SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, description) {
  const before = shown.get(node);
  if (before === description) return;
  shown.set(node, description);
  render(node, description.children);
  for (const name in { ...before?.props, ...description.props }) {
    const value = description.props[name];
    if (name === "value" || name === "checked") {
      if (node[name] !== value || !before) node[name] = value;
    } else if (name === "key" || value === before?.props[name]) continue;
    else if (name.startsWith("on")) node[name] = value ?? null;
    else if (name === "style") for (const each in value) node.style.setProperty(each, value[each]);
    else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
}
