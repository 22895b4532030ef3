// Keeps the document equal to a description, changing only what differs, so that focus and selections
// outlive each refresh. Strings become text nodes and attribute values, and never markup.

/** Describes an element. Children may be nested in arrays; null, false and "" are left out. */
export function h(tag, attributes, ...children) {
  return { tag, attributes: attributes ?? {}, children };
}

export const byId = (id) => document.getElementById(id);

const applied = new WeakMap();

/** Makes the children of parent as described. */
export function render(parent, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  let node = parent.firstChild;
  for (const child of wanted) {
    if (node?.localName !== child.tag || !node) {
      const fresh = create(parent, child);
      node ? node.replaceWith(fresh) : parent.append(fresh);
      node = fresh;
    }
    update(node, child);
    node = node.nextSibling;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

/** Renders a section, which is hidden while it has nothing to show. */
export function renderSection(section, content) {
  section.hidden = !content;
  render(section, content);
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  return document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const before = applied.get(node) ?? {};
  for (const name in { ...before, ...child.attributes }) {
    const value = child.attributes[name];
    if (value === before[name]) continue;
    if (value == null) node.removeAttribute(name);
    else if (name === "style") node.style.cssText = value; // the content policy forbids the attribute
    else node.setAttribute(name, value);
  }
  applied.set(node, child.attributes);
  render(node, child.children);
}

/** Joins the class names whose value is true. */
export function classes(names) {
  return Object.keys(names).filter((name) => names[name]).join(" ");
}
