// Describes elements and brings the page in line with the description. Elements that stay are changed in
// place, so focus, selection and scrolling survive every refresh. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/**
 * An element's description. `tag` may carry classes, as in "td.number".
 * Props that begin with "on" or "." set properties, those with "--" CSS variables, and the rest attributes.
 * `key` tells siblings apart when they move.
 */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const classNames = [...classes, props?.class].filter(Boolean).join(" ");
  return { name, props: { ...props, class: classNames || null }, children };
}

export function render(parent, children) {
  const wanted = keyed(children, "");
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const { key, name } = described.get(node) ?? {};
    if (wanted.get(key)?.name === name && name) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child.name);
    update(node, child);
    described.set(node, { key, name: child.name, props: child.props });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child without a key is known by its place, in which absent siblings still count. */
function keyed(children, prefix, found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) keyed(child, `${prefix}${place}/`, found);
    else if (child == null || typeof child === "boolean") return;
    else if (typeof child === "object") found.set(`${prefix}${child.props.key ?? `#${place}`}`, child);
    else found.set(`${prefix}#${place}`, { name: "#text", text: String(child) });
  });
  return found;
}

function create(parent, name) {
  if (name === "#text") return document.createTextNode("");
  if (name === "svg" || parent.namespaceURI === SVG) return document.createElementNS(SVG, name);
  return document.createElement(name);
}

function update(node, { name, props, children, text }) {
  if (name === "#text") {
    if (node.data !== text) node.data = text;
    return;
  }
  // A custom element draws its own inside.
  if (!name.includes("-")) render(node, children);
  const before = described.get(node)?.props ?? {};
  for (const prop of Object.keys({ ...before, ...props })) {
    const value = props[prop];
    if (value === before[prop] || prop === "key") continue;
    if (prop.startsWith("on")) node[prop] = value;
    else if (prop.startsWith(".")) node[prop.slice(1)] = value;
    else if (prop.startsWith("--")) node.style.setProperty(prop, value ?? null);
    else if (value == null || value === false) node.removeAttribute(prop);
    else node.setAttribute(prop, value === true ? "" : value);
  }
}
