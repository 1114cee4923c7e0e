// What viser has no call for: our styles, reconnecting, hotkeys that outlive a click, and recording.

const VIDEO_TYPES = ["video/mp4;codecs=avc1", "video/webm;codecs=vp9", "video/webm", "video/mp4"];
const MAX_RECORDING_MS = 5 * 60 * 1000;
const STOPPED = "The viewer has stopped, or the connection to it is lost. This page reconnects when it is back.";

const PROBE_MS = 1000;
const CONNECT_MS = 6000; // viser gives an attempt 5 s

function setUp(options) {
  document.title = `${options.run} · isaac-eval`;
  if (document.getElementById("ie-record")) return; // the page has reconnected
  document.head.append(Object.assign(document.createElement("style"), { textContent: options.style }));
  document.documentElement.style.setProperty("--ie-sky", options.sky);
  document.body.append(Object.assign(document.createElement("div"), { id: "ie-stopped", role: "alert", textContent: STOPPED }));

  // After a resize viser may give the canvas the window's height, though in a small window our styles leave it less.
  setInterval(() => {
    const canvas = document.querySelector("canvas[data-engine]");
    const { clientWidth, clientHeight } = canvas?.parentElement ?? {};
    if (canvas?.clientHeight > clientHeight + 1) window.__viserMutable?.syncCanvasSize?.(clientWidth, clientHeight);
  }, 500);

  reconnectWhenBack(options.alivePath);
  keepHotkeys();
  keepHeaderScroll();

  const button = Object.assign(document.createElement("button"), { id: "ie-record", textContent: "Record" });
  let recorder = null;
  button.onclick = (event) => {
    if (event.detail > 1) return; // the rest of a double click
    if (recorder) return recorder.stop();
    const type = window.MediaRecorder && VIDEO_TYPES.find((each) => MediaRecorder.isTypeSupported(each));
    if (!type) return void (button.textContent = "This browser cannot record");
    recorder = record(type, options, (saved) => {
      recorder = null;
      Object.assign(button, { className: "", textContent: saved ? "Record" : "Too short to save. Record again" });
    });
    Object.assign(button, { className: "on", textContent: "Stop and save" });
  };
  document.body.append(button);
  document.addEventListener("keydown", (event) => {
    const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.closest?.("input"));
    if (plain && event.key.toUpperCase() === options.recordKey) button.click();
  });
}

// viser retries each second, but only in a window that has the focus, and each retry cancels the one before. After some
// failures a browser delays a websocket by more than that second, so that none would ever open. So viser is told that
// the window has the focus only for one attempt at a time, when a plain request has shown that the viewer is back.
function reconnectWhenBack(alivePath) {
  const tellFocus = (hasFocus) => {
    document.hasFocus = () => hasFocus;
    window.dispatchEvent(new Event("focus"));
  };
  const isBack = () => fetch(alivePath, { cache: "no-store" }).then((answer) => answer.ok, () => false);
  const probe = async () => {
    const isLost = getComputedStyle(document.getElementById("ie-stopped")).display !== "none";
    if (!(isLost && (await isBack()))) return setTimeout(probe, PROBE_MS);
    tellFocus(true);
    tellFocus(false);
    setTimeout(probe, CONNECT_MS);
  };
  tellFocus(false);
  probe();
}

// viser ignores hotkeys while an input has the focus, which it keeps after a click, and after a number is typed.
function keepHotkeys() {
  const clicked = '[role="option"], [type="checkbox"], .mantine-Slider-root, button, summary, canvas';
  document.addEventListener("click", (event) => {
    if (event.target.closest?.(clicked)) setTimeout(() => document.activeElement?.blur());
  }, true);
  document.addEventListener("keydown", (event) => {
    if (!event.target.matches?.(".mantine-NumberInput-input") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter" || event.key === "Escape") return event.target.blur();
    if (!/^[a-z ]$/i.test(event.key)) return;
    event.preventDefault(); // it is no part of a number, so it is meant as a hotkey
    event.stopPropagation();
    event.target.blur();
    document.body.dispatchEvent(new KeyboardEvent("keydown", event));
  }, true);
}

// In a small window the header scrolls, and the viewer replaces it several times a second.
function keepHeaderScroll() {
  let top = 0;
  document.addEventListener("scroll", (event) => {
    if (event.target.id === "ie-header") top = event.target.scrollTop;
  }, true);
  new MutationObserver(() => {
    if (top) document.getElementById("ie-header")?.scrollTo(0, top);
  }).observe(document.body, { childList: true, subtree: true });
}

// Films the scene as this browser draws it, with the header's figures beneath, and saves it as a download.
// `ended` is told whether there was anything to save.
function record(type, options, ended) {
  const scene = document.querySelector("canvas[data-engine]");
  const even = (pixels) => pixels + (pixels % 2); // H.264 needs it
  const film = Object.assign(document.createElement("canvas"), { width: even(scene.width), height: even(scene.height) });
  const pen = film.getContext("2d");
  const paint = () => {
    const scale = Math.max(film.width / scene.width, film.height / scene.height);
    const [width, height, size] = [scale * scene.width, scale * scene.height, Math.max(10, film.height / 40)];
    pen.fillStyle = options.sky;
    pen.fillRect(0, 0, film.width, film.height);
    pen.drawImage(scene, (film.width - width) / 2, (film.height - height) / 2, width, height);
    const figures = [...document.querySelectorAll("#ie-header [data-figure]")];
    if (!figures.length) return;
    pen.fillStyle = "#1c2433";
    pen.fillRect(0, film.height - 2.4 * size, film.width, 2.4 * size);
    pen.fillStyle = "white";
    pen.font = `600 ${size}px Inter, sans-serif`;
    const caption = figures.map((cell) => `${cell.dataset.figure} ${cell.lastChild.textContent}`).join("    ");
    pen.fillText(caption, size, film.height - 0.85 * size, film.width - 2 * size);
  };
  paint();

  const recorder = new MediaRecorder(film.captureStream(30), { mimeType: type, videoBitsPerSecond: 6e6 });
  const painter = setInterval(paint, 1000 / 30);
  const limit = setTimeout(() => recorder.stop(), MAX_RECORDING_MS);
  const parts = [];
  recorder.ondataavailable = (event) => parts.push(event.data);
  recorder.onstop = () => {
    clearInterval(painter);
    clearTimeout(limit);
    const video = new Blob(parts, { type });
    ended(video.size > 0);
    if (!video.size) return;
    const href = URL.createObjectURL(video);
    const download = `${options.run}.${type.includes("mp4") ? "mp4" : "webm"}`;
    Object.assign(document.createElement("a"), { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60 * 1000);
  };
  recorder.start();
  return recorder;
}
