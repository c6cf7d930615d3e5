// Messages at the foot of the page, and the clipboard, which reports through them.

const message = document.getElementById("message");
const [text, undoButton] = message.children;
const SECONDS_SHOWN = 8;
const SECONDS_TO_UNDO = 30;
let timer;

/** For screen readers alone. */
export function announce(words) {
  document.getElementById("status").textContent = words;
}

/** With `undo`, the message has a button that calls it. */
export function say(words, undo = null) {
  announce(words);
  text.textContent = words;
  message.hidden = false;
  undoButton.hidden = !undo;
  undoButton.onclick = () => {
    dismiss();
    undo();
  };
  clearTimeout(timer);
  timer = setTimeout(dismiss, 1000 * (undo ? SECONDS_TO_UNDO : SECONDS_SHOWN));
}

function dismiss() {
  message.hidden = true;
  undoButton.onclick = null; // this lets go of removed photos
}

/** Whether `words` reached the clipboard. If not, a message says so. */
export async function copy(words) {
  try {
    if (navigator.clipboard) await navigator.clipboard.writeText(words);
    else copyWithoutTheApi(words);
    return true;
  } catch {
    say("The browser refused to copy. Select the text and copy it yourself, or download it.");
    return false;
  }
}

/** A page that another machine serves over plain HTTP has no clipboard API. */
function copyWithoutTheApi(words) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", words);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("refused");
}
