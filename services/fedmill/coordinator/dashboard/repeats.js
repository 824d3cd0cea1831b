// The second half of a double click, or a key that is held down, must not reach a control that has only just appeared.

const DOUBLE_CLICK_MS = 500;
const SAME_SPOT_PX = 5;

const labelOf = ({ target }) => {
  const control = target.closest("button, a");
  return control && (control.ariaLabel ?? control.textContent);
};

export function ignoreRepeats() {
  let first = null;
  const stop = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const onclick = (event) => {
    if (!event.detail) return;
    const { timeStamp, clientX: x, clientY: y } = event;
    const follows = first && (event.detail > 1
      || (timeStamp - first.timeStamp < DOUBLE_CLICK_MS && Math.hypot(x - first.x, y - first.y) < SAME_SPOT_PX));
    if (follows && labelOf(event) && labelOf(event) !== first.label) stop(event);
    else first = { timeStamp, x, y, label: labelOf(event) };
  };
  addEventListener("click", onclick, true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && stop(event), true);
}
