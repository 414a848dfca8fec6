import js from "@eslint/js";
import globals from "globals";

// ESLint checks nothing above the folder that it runs in. It therefore runs at the top of the
// checkout, and these paths start there.
export default [
  js.configs.recommended,
  { files: ["console/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**/*.js", "examples/**/*.js"], languageOptions: { globals: globals.node } },
];
