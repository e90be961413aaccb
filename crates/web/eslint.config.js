import js from "@eslint/js";
import globals from "globals";

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"].map((property) => ({
  property,
  message: "Names from a profile must stay text: build elements with h().",
}));

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-eval": "error",
      "no-restricted-properties": ["error", ...parsesMarkup],
    },
  },
  { files: ["page/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["page/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
