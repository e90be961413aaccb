// Draws the view that the URL names, whenever the URL changes.

import { fill, h, keepingPlace, message } from "./dom.js";
import { activityChart } from "./parts/chart.js";
import { Controls } from "./parts/controls.js";
import { Header } from "./parts/header.js";
import { hideTooltip } from "./parts/tooltip.js";
import { NO_FILTERS, State } from "./state.js";
import { viewsOf } from "./views/index.js";

/** @import { Ask, Scene, View } from "./types.js" */

const REMEMBERED_ANSWERS = 24;
/** The padding of `main` in style/frame.css, and room for a scroll bar. */
const SIDE_SPACE = 48;
const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

/** @param {Ask} backend */
export async function start(backend) {
  const ask = remembering(backend);
  const about = await ask("about", {}, {}).catch(showFatal);
  if (!about) return;
  document.title = `${about.title} – ascribe`;
  const views = viewsOf(about);
  const [header, controls] = [new Header(about, views), new Controls(about)];
  const [strip, main] = [h("div", { class: "strip" }), h("main", { class: "scrolls" })];
  fill(document.body, header.element, controls.element, strip, main);
  let latest = 0;

  const render = async () => {
    const [turn, state, fragment] = [++latest, new State(), location.hash];
    const view = views.find(({ id }) => id === state.get("view")) ?? views[0];
    document.body.ariaBusy = "true";
    document.documentElement.dataset.theme = state.get("theme") ?? (PREFERS_DARK.matches ? "dark" : "light");
    keepingPlace(() => {
      header.update(state, view);
      controls.update(state);
    });
    /** @type {(() => void)[]} */
    const actions = [];
    const setting = { about, state, query: state.query, ask, width: main.offsetWidth - SIDE_SPACE };
    const drawn = await draw(view, { ...setting, whenShown: (action) => void actions.push(action) });
    if (turn !== latest) return;
    hideTooltip();
    keepingPlace(() => {
      controls.showSums(state, drawn.sums);
      fill(strip, drawn.strip);
      main.dataset.unit = drawn.sums?.unit;
      fill(main, drawn.content);
      if (main.id !== `view-${view.id}`) [main.id, main.scrollTop] = [`view-${view.id}`, 0];
    });
    actions.forEach((action) => action());
    document.body.dataset.shows = fragment;
    document.body.ariaBusy = "false";
  };

  let resizing = 0;
  addEventListener("resize", () => {
    clearTimeout(resizing);
    resizing = setTimeout(render, 100);
  });
  PREFERS_DARK.addEventListener("change", render);
  State.onChange(render);
  await render();
}

/** @param {Error} error */
export function showFatal(error) {
  fill(document.body, alert(error));
  document.body.ariaBusy = "false";
}

/**
 * @param {View} view
 * @param {Omit<Scene, "sums">} setting
 */
async function draw(view, setting) {
  try {
    const scene = { ...setting, sums: await setting.ask("sums", {}, setting.query) };
    const { about, sums } = scene;
    const isBlank = !view.compares && (view.showsTime ? holdsNothing(scene) : sums.total === 0);
    const [content, strip] = await Promise.all([
      isBlank ? whyBlank(scene) : view.render(scene),
      about.span &&
        !view.showsTime &&
        !holdsNothing(scene) &&
        activityChart(scene, about.span, { height: 34, gutter: 0 }),
    ]);
    return { content, strip, sums };
  } catch (error) {
    return { content: alert(/** @type {Error} */ (error)) };
  }
}

/**
 * A level may be back at zero by the end.
 * @param {Scene} scene
 */
function holdsNothing({ about, sums }) {
  return sums.unfiltered === 0 && sums.idle === 0 && !about.levels.includes(sums.metric);
}

/** @param {Scene} scene */
function whyBlank(scene) {
  const { about, state, sums } = scene;
  if (holdsNothing(scene)) {
    const others = about.metrics.filter((metric) => metric !== sums.metric && metric !== "samples");
    return message(
      others.length > 0
        ? `This profile holds no ${sums.metric}. Its other metrics are ${others.join(", ")}.`
        : `This profile is empty: it holds no ${sums.metric}. If the program ran only briefly, give it more work.`,
    );
  }
  if (sums.idle !== 0)
    return message("These threads were idle. ", h("a", { href: state.href({ idle: true }) }, "Include idle time"));
  return message("Nothing passes these filters. ", h("a", { href: state.href(NO_FILTERS) }, "Clear them"));
}

/** @param {Error} error */
function alert({ message: text }) {
  return h("p", { class: "message error", role: "alert" }, text.charAt(0).toUpperCase() + text.slice(1));
}

/**
 * Each change of the URL asks everything again, and most of it has not changed.
 * @param {Ask} backend
 * @returns {Ask}
 */
function remembering(backend) {
  /** @type {Map<string, Promise<any>>} */
  const answers = new Map();
  return (ask, question, query) => {
    const key = JSON.stringify([ask, question, query]);
    const answer = answers.get(key) ?? backend(ask, question, query);
    answers.delete(key);
    answers.set(key, answer);
    answer.catch(() => answers.delete(key));
    if (answers.size > REMEMBERED_ANSWERS) answers.delete([...answers.keys()][0]);
    return answer;
  };
}
