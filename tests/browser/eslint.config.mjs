import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node, d3: "readonly" } } },
];
