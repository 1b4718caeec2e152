// vendor/d3-array.min.js runs before the modules, and defines this.
declare const d3: typeof import("d3-array");
